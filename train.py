"""The same as `facekit train`: python train.py --config configs/quick.yaml"""

from facekit.cli.main import script

if __name__ == "__main__":
    script("train")
