# `launch --config` on this file repeats the run.
format: 1
agents: 6
topology: er
p: 0.5
directed: false
peers: auto
weights: auto  # derived: metropolis
rewire: 4
churn: []
byz: 2
byz_ids: auto  # derived: [1, 5]
placement: random
attack: [sign-flip]
knowledge: omniscient
rule: arc+cc
tolerance: auto  # derived: 2
dataset: /data/blobs.npz
data_dir: auto
split: official
partition: dirichlet
beta: 1.0
samples: auto
validation: 0.0
holders: all
algorithm: dsgd
compress: none
task: auto  # derived: classification
model: 'mlp:hidden=4'
loss: auto
metric: []
optimizer: auto  # derived: sgd
init: auto
l2: auto  # derived: 0.0005
rounds: 10
batch_size: 32
lr: auto  # derived: 0.015
schedule: 'inverse:decay=0.01'
momentum: 0.0
clip_norm: auto
local_steps: 1
amp: false
augment: false
seed: 0
sync: full
compute: []
duration: auto
eval_interval: auto
eval_every: 10
eval_samples: auto
eval_device: auto  # derived: cpu
diagnostics: false
tensorboard: false
wandb: false
checkpoint_every: 10
keep_snapshots: auto  # derived: all
transport: inproc
workers: auto
device: cpu
deterministic: false
threads: 1
link: []
listen: 127.0.0.1
encrypt: auto  # derived: false
round_timeout: auto
start_timeout: 120.0
