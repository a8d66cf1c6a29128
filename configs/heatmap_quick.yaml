# A short recipe for a first look, or for a very large set: a smaller input, two heads and a tenth of the training.
# docs/results-photos.md gives its errors beside the default's.
#   facekit transfer TARGET --source SOURCE --out DIR --config configs/heatmap_quick.yaml
heatmap:
  effort: 0.1
  size: 96
  folds: 2
