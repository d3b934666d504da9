"""How the networks are run on the device at hand: in which floating-point types, and by which algorithms."""

import contextlib
import dataclasses
import functools
from pathlib import Path

import jax
import jax.numpy as jnp

_FLOAT32, _BFLOAT16 = jnp.dtype(jnp.float32), jnp.dtype(jnp.bfloat16)


@dataclasses.dataclass(frozen=True)
class Policy:
    """Policies give the same results up to rounding. The defaults are plain operations in float32."""

    compute_dtype: jnp.dtype = _FLOAT32  # of images and feature maps
    product_dtype: jnp.dtype = _FLOAT32  # of the operands of a frozen transformer's products, and of cached views
    cpu: bool = False  # work comes in small chunks, and a backbone's training steps in a Python loop
    frozen_in_groups: bool = False  # a frozen backbone takes a few images at a time, whose maps stay in the cache
    winograd: bool = False  # wide 3x3 convolutions use Winograd's algorithm
    convolve_by_product: bool = False  # convolutions of few inputs are matrix products
    guard_bfloat16: bool = False  # the heads' bfloat16 products are laid out as XLA needs them on a CPU
    coarse_attention: bool = False  # attention averages in bfloat16 although feature maps are float32


PORTABLE = Policy()  # for export to other runtimes
ACCELERATOR = Policy(_BFLOAT16, _BFLOAT16)  # TPUs, and GPUs from Ampere on
CPU = Policy(cpu=True, frozen_in_groups=True, winograd=True, convolve_by_product=True, guard_bfloat16=True)
BFLOAT16_CPU = dataclasses.replace(CPU, product_dtype=_BFLOAT16)

_chosen = jax.make_user_context(None)  # part of the key of jit's caches


def current() -> Policy:
    """The policy that `using` has set, or else the device's own.

    A CPU with the instructions multiplies in bfloat16, at twice the speed, unless JAX is given a matmul precision.
    """
    if _chosen.value is not None:
        return _chosen.value
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        by_default = jax.config.values["jax_default_matmul_precision"] is None
        return BFLOAT16_CPU if by_default and _cpu_has_bfloat16() else CPU
    return ACCELERATOR if device.platform in ("tpu", "gpu") and not _before_ampere(device) else PORTABLE


def chosen() -> Policy | None:
    """What `using` has set, if anything. Another thread that uses this shares this one's compiled programs."""
    return _chosen.value


def using(policy: Policy | None) -> contextlib.AbstractContextManager[None]:
    """Sets this thread's policy for a `with` block. A jitted function is traced anew for each policy."""
    return _chosen(policy)


def compute_dtype() -> jnp.dtype:
    return current().compute_dtype


def cpu_product_dtype() -> jnp.dtype:
    return current().product_dtype


def on_cpu() -> bool:
    return current().cpu


def in_same_memory(count: int) -> int:
    """How many values of `compute_dtype` take the room of `count` in bfloat16."""
    return 2 * count // compute_dtype().itemsize


def device_memory() -> int:
    """The bytes that JAX may use on an accelerator, or 0 on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)


@functools.cache
def _cpu_has_bfloat16() -> bool:
    description = Path("/proc/cpuinfo")
    return description.exists() and "avx512_bf16" in description.read_text()


def _before_ampere(device: jax.Device) -> bool:
    return getattr(device, "compute_capability", "8.0").split(".")[0] in ("5", "6", "7")
