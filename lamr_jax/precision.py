"""Which floating-point type the networks compute in."""

import jax
import jax.numpy as jnp


def compute_dtype() -> jnp.dtype:
    """bfloat16 where the hardware has it (TPUs, and GPUs from Ampere on), else float32."""
    device = jax.local_devices()[0]
    native = device.platform == "tpu" or (device.platform == "gpu" and not _before_ampere(device))
    return jnp.dtype(jnp.bfloat16 if native else jnp.float32)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _before_ampere(device: jax.Device) -> bool:
    return getattr(device, "compute_capability", "8.0").split(".")[0] in ("5", "6", "7")
