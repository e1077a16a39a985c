"""The experiments of Ben-Atya and Freiman (2023), with the default network and NNLS beside the paper's models."""
