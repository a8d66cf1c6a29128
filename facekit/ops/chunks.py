"""How much of a batch to work on at once."""

import torch

SHARE_OF_FREE_MEMORY = 1 / 16
MOST_BYTES = 1 << 31


def chunk_size(device: torch.device, item_bytes: int, on_cpu: int) -> int:
    """The number of items in a chunk, at least 1.

    On a CPU the best size is the one that fits the cache, and callers have measured it. On a GPU it is as large as
    the free memory allows, rounded down to a power of two so that small changes in that memory do not change it.

    Args:
        item_bytes: The size of the largest temporaries that one item needs.
    """
    if device.type != "cuda":
        return max(1, on_cpu)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    budget = min(MOST_BYTES, SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info(device)[0] + cached))
    return 1 << max(0, int(budget // max(1, item_bytes)).bit_length() - 1)
