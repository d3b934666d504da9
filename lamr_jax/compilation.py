"""JAX's persistent compilation cache. The command lines turn it on; library calls leave JAX's settings alone."""

import os
from pathlib import Path

import jax


def enable_cache() -> None:
    """Keeps compiled programs in JAX_COMPILATION_CACHE_DIR or, by default, under the user's cache folder."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "lamr-jax" / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
