base:
  script: with_lightning.py
  byz: 2
grid:
  rule: [mean, tm]
  attack: [absent, sign-flip]
seeds: 3
