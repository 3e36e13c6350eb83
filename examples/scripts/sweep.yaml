# The script beside this file: three rules, under two attacks and under none.
base:
  script: cnn.py --epochs 15
  byz: 2
  beta: 1
grid:
  rule: [mean, tm, ios]
  attack: [absent, sign-flip, alie]
seeds: 3
