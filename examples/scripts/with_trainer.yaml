base:
  script: with_trainer.py
  partition: dirichlet  # the script takes a fixed number of steps, so its shards may differ in size
  agents: 5
  topology: complete
  byz: 1
grid:
  rule: [mean, tm]
  attack: [absent, sign-flip]
seeds: 3
