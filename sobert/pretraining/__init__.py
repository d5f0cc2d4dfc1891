"""Masked-language-model pretraining: packing, masking, the trainer and the budget."""
