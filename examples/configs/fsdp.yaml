# torchrun --nproc-per-node 8 -m sobert pretrain CORPUS --size large --config examples/configs/fsdp.yaml --out DIR
fsdp: true
fsdp_config:
  version: 2
  state_dict_type: FULL_STATE_DICT
