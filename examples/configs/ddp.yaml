# accelerate launch --config_file examples/configs/ddp.yaml --num_processes 8 -m sobert pretrain CORPUS --out DIR
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
