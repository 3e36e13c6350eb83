# The ALIE column of the non-i.i.d. two-castle table in Wu, Chen and Ling (arXiv:2206.04568): `launch sweep two-castle`.
# They report 91.11 (mean), 77.85 (tm), 91.11 (scc) and 82.78 (ios), from one seed.
format: 2
base:
  topology: two-castle
  agents: 12
  byz_ids: [7, 9]
  attack: alie
  partition: label
  holders: honest
  tolerance: exact
  dataset: mnist:mean=0.5,std=0.5
  lr: 0.9
  schedule: inverse-sqrt
  rounds: 50000
  eval_every: 500
  checkpoint_every: 5000
  init: 0
  l2: 0.01
  placement: random
grid:
  rule: [mean, tm, "scc:tau=0.3", ios]
show: local_test_accuracy  # as they measure it: the agents' own models,
last: 10                   # over the last ten evaluations
