# The ALIE column of the non-i.i.d. two-castle table in Wu, Chen and Ling (arXiv:2206.04568): `launch sweep two-castle`.
# They report test accuracies of 91.11 (mean), 77.85 (tm) and 82.78 (ios).
format: 1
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
  rounds: 3000
  eval_every: 500
grid:
  rule: [mean, tm, ios]
seeds: 8
