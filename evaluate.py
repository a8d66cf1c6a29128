"""The same as `facekit evaluate`: python evaluate.py --config configs/quick.yaml"""

from facekit.cli.main import script

if __name__ == "__main__":
    script("evaluate")
