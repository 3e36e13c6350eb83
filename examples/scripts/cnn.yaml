# The script beside this file: two rules, under two attacks and under none.
base:
  script: cnn.py --epochs 15
  byz: 2
grid:
  rule: [mean, tm]
  attack: [absent, sign-flip, alie]
seeds: 3
