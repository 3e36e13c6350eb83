# `launch --config` on this file repeats the run.
format: 2
agents: 4
topology: complete
p: 0.7
directed: false
peers: auto
weights: auto  # derived: metropolis
rewire: auto
churn: []
byz: 1
byz_ids: auto  # derived: [1]
placement: minority
attack: [sign-flip]
knowledge: omniscient
rule: tm
tolerance: auto  # derived: 1
partition: auto  # derived: dirichlet-equal
beta: 1.0
samples: auto
holders: all
script: /data/train.py
algorithm: dsgd
compress: none
local: []
seed: 0
local_steps: 1
sync: full
compute: []
tensorboard: false
wandb: false
keep_snapshots: auto  # derived: 1
transport: zmq
workers: auto
link: []
listen: 127.0.0.1
encrypt: auto  # derived: false
round_timeout: auto
start_timeout: 3600.0
device: cpu
deterministic: false
threads: 1
