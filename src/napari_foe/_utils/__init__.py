"""Small helpers that know nothing of images: checks, threads, memory, compiling and storage."""
