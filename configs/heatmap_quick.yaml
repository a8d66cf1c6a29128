# A short recipe for a first look at a large set: smaller views, two heads, and a tenth of the network's training.
# docs/results-photos.md gives its error beside the default's.
#   facekit transfer TARGET --source SOURCE --out DIR --config configs/heatmap_quick.yaml
heatmap:
  effort: 0.1
  tokens: 10
  folds: 2
  size: 96
