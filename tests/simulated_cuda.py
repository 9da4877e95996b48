"""A CUDA device without a GPU: tensors that claim to be on `cuda:0`, and hold their values on the CPU.

PyTorch itself then applies CUDA's autocast lists and takes its CUDA branches. This module adds the rules that the
kernels would enforce, after PyTorch's "CUDA semantics" notes. It runs no real kernel and captures no real graph.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda:0")
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}  # these take indices from the host
MATRIX_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm}
_TF32_DROPPED_BITS = 13  # of float32's mantissa


class CudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(held.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=CUDA, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise RuntimeError("A simulated CUDA tensor was used outside simulated_cuda().")


class Device(TorchDispatchMode):
    """Refuses operators that mix devices, and lists what a CUDA graph could not capture."""

    def __init__(self, tf32):
        super().__init__()
        self.tf32 = tf32
        self.syncs = []  # operators that wait for the device
        self.uploads = []  # operators that copy from the host

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        reads_device = any(isinstance(tensor, CudaTensor) for tensor in tensors)
        target = kwargs.get("device")
        gives_device = reads_device if target is None else target.type == "cuda"
        if not reads_device and not gives_device:
            return operator(*args, **kwargs)
        with self:  # in inference mode, operators arrive whole, which would hide what their parts do
            result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result

        self._check(operator, args, tensors, reads_device, gives_device)
        host_args, host_kwargs = tree_map_only(CudaTensor, lambda tensor: tensor.held, (args, kwargs))
        if target is not None:
            host_kwargs["device"] = torch.device("cpu")
        result = self._run(operator, host_args, host_kwargs)
        if operator.overloadpacket is aten.copy_:
            return args[0]
        if not gives_device:
            return result
        return return_and_correct_aliasing(operator, args, kwargs, tree_map_only(torch.Tensor, CudaTensor, result))

    def _check(self, operator, args, tensors, reads_device, gives_device):
        name = operator.overloadpacket
        # A host tensor without axes is passed to a kernel as a number.
        reads_host = any(not isinstance(tensor, CudaTensor) and tensor.ndim for tensor in tensors)
        if name is aten._to_copy:
            if reads_device != gives_device:
                (self.syncs if reads_device else self.uploads).append(operator)
        elif name is aten.copy_:
            if not isinstance(args[0], CudaTensor):
                self.syncs.append(operator)
            elif reads_host:
                self.uploads.append(operator)
        elif name in INDEXING and isinstance(args[0], CudaTensor):
            if reads_host:
                self.uploads.append(operator)
            if any(index is not None and index.dtype == torch.bool for index in args[1]):
                self.syncs.append(operator)
        elif reads_host and reads_device:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operator} got cuda:0 and cpu.")
        elif {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags):
            self.syncs.append(operator)

    def _run(self, operator, args, kwargs):
        if self.tf32 and operator.overloadpacket is aten._euclidean_dist:  # cdist, which is one matrix product
            with self:
                return torch._decomp.decompositions._euclidean_dist(*map(CudaTensor, args)).held
        if self.tf32 and operator.overloadpacket in MATRIX_PRODUCTS:
            args = (*args[:-2], *map(_as_tf32, args[-2:]))
        return operator(*args, **kwargs)


def _as_tf32(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    bits = tensor.view(torch.int32) + (1 << _TF32_DROPPED_BITS - 1)
    return (bits >> _TF32_DROPPED_BITS << _TF32_DROPPED_BITS).view(torch.float32)


def _tensor_through_host(data, *, device=None, _tensor=torch.tensor, **options):
    return _tensor(data, **options).to(device)


class PythonData(TorchFunctionMode):
    """Conversions between Python's lists and tensors bypass the dispatcher. These send them through the host."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], **{"dtype": args[0].dtype, "device": args[0].device} | kwargs)
        if function is torch.Tensor.tolist:
            return args[0].cpu().tolist()
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], CudaTensor):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part) if isinstance(part, list) else part for part in parts)
            values = [
                torch.tensor(value, dtype=args[0].dtype) if not torch.is_tensor(value) else value for value in args[2:]
            ]
            return function(args[0], index, *values)
        return function(*args, **kwargs)


@contextmanager
def simulated_cuda(tf32=False):
    """Inside, `.to("cuda")` and `device="cuda"` work. Gives the `Device`."""
    torch._C._ensureCUDADeviceGuardSet()  # as FakeTensorMode does, so that selecting the device needs no driver
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(patch.object(torch, "tensor", _tensor_through_host))
        stack.enter_context(patch.object(torch.__future__, "get_overwrite_module_params_on_conversion", lambda: True))
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(PythonData())
        yield stack.enter_context(Device(tf32))
