"""An HTTP driver over the MTP C ABI of the crate ik-llama-cpp-sys."""
