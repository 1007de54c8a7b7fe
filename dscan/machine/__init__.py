"""What a process may use of its machine: cores, memory and GPUs."""
