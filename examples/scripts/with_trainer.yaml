base:
  script: with_trainer.py
  agents: 5
  topology: complete
  byz: 1
grid:
  rule: [mean, tm]
  attack: [absent, sign-flip]
seeds: 3
