"""The same as `python -m facekit.downstream.train_detector`, whose short source is the example to copy."""

from facekit.downstream.train_detector import main

if __name__ == "__main__":
    main()
