# sobert pretrain CORPUS --config examples/configs/paper-base.yaml --out DIR
size: base
preset: paper
report_to: none  # or tensorboard, wandb, …
