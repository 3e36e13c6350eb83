# `launch --config` on this file repeats the run.
format: 2
agents: 4
topology: er
p: 1.0
directed: false
peers: auto
weights: auto  # derived: metropolis
rewire: auto
churn: []
byz: auto  # derived: 1
byz_ids: [3]
placement: minority
attack: [alie]
knowledge: omniscient
rule: cc
tolerance: auto  # derived: 1
dataset: /data/blobs.npz
data_dir: auto
split: official
partition: auto  # derived: dirichlet
beta: 1.0
samples: auto
validation: 0.0
holders: all
script: auto
algorithm: dsgd
compress: none
local: [2.*]
privacy: none
task: auto  # derived: classification
model: plugins/Sequential-0701aec6ee99.pkl
loss: auto
metric: []
optimizer: adam
init: auto
rounds: 10
schedule: 'inverse:decay=0.01'
seed: 0
batch_size: auto  # derived: 32
lr: 0.02
l2: auto  # derived: 0.0
momentum: 0.0
clip_norm: auto
local_steps: 1
amp: false
augment: false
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
checkpoint_every: 100
keep_snapshots: auto  # derived: all
transport: zmq
workers: auto
link: []
listen: 127.0.0.1
encrypt: auto  # derived: false
round_timeout: auto
start_timeout: 120.0
device: cpu
deterministic: false
threads: 1
