"""What a job and its review did, read from the result of any release."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.result import Result
from facekit.labels import Status
from facekit.report.wording import counted


def job_moves(result: Result) -> NDArray[np.float64]:
    """(N, L) how far the job moved each point; 0 where a person's decision may have moved it since."""
    status = result.labels.status
    followed = (status == Status.ESTIMATED) & bool(result.summary.get("review", {}).get("solved_again"))
    lengths = np.nan_to_num(np.linalg.norm(result.labels.points - result.old_points, axis=-1))
    return np.where((status < Status.REVIEWED) & ~followed, lengths, 0)


def denoised(summary: Mapping[str, Any]) -> bool:
    """Whether the job was free to move sound labels. LSCU is, and so was `correct` before it had --denoise."""
    asked = summary.get("settings", {}).get("denoise", True)
    return summary.get("job") == "correct" and bool(asked or summary.get("method") == "lscu")


def review_sentence(summary: Mapping[str, Any]) -> str:
    """Empty if no decision holds."""
    review = summary.get("review", {})
    actions = {"moved": "placed by hand", "accepted": "accepted", "kept": "kept as given"}
    total, sentences = sum(review.get(action, 0) for action in actions), []
    if clicked := review.get("clicked"):
        sentences.append(f"A person clicked {counted(clicked, 'point')} as new labels.")
    if total:
        each = ", ".join(f"{review[action]:,} {words}" for action, words in actions.items() if review[action])
        sentences.append(f"A person reviewed {counted(total, 'point')}: {each}.")
    if absent := review.get("absent"):
        sentences.append(f"A person marked {counted(absent, 'point')} absent.")
    for action in ("deleted", "added"):
        if count := review.get(action):
            sentences.append(f"A person {action} {counted(count, 'object')}.")
    if followed := review.get("solved_again"):
        sentences.append(f"This led to {counted(followed, 'estimate')} being solved again.")
    return " ".join(sentences)
