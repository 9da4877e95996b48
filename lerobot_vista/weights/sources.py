"""Everything that this package downloads, each at a fixed commit of its Hub repo.

A repo's main branch can change, and weights of the same shapes would then load without any error.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.utils import httpx


@dataclass(frozen=True)
class Source:
    repo_id: str
    revision: str | None  # None is the main branch

    def download(self, filename: str) -> Path:
        """One file of a model's repo, from the Hub's cache if it is there."""
        with self.downloading():
            return Path(hf_hub_download(self.repo_id, filename, revision=self.revision))

    @contextmanager
    def downloading(self, remedy: str | None = None) -> Iterator[None]:
        """Every failure ends in one message. Without a connection, `transformers` would blame the repo's files."""
        try:
            yield
        except (OSError, httpx.HTTPError) as error:
            pinned = f" --revision={self.revision}" if self.revision else ""
            remedy = remedy or (
                "Check the connection and the free disk space, and run again. For a machine that is offline, run "
                f"`hf download {self.repo_id}{pinned}` on another, and copy its Hugging Face cache."
            )
            raise OSError(f"{self.repo_id} did not download. {remedy}") from error


# The field's monocular tower, and its teachers.
DINOV2_SMALL = Source("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
DINOV2_LARGE = Source("facebook/dinov2-large", "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c")
SIGLIP2_BASE = Source("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
SIGLIP2_SO400M = Source("google/siglip2-so400m-patch14-224", "78e403963a4f6a3640d07803284752326fdf4edf")

# The backbones of `nano` and `small`, with their tokenizers.
MINILM = Source("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
RESNET18 = Source("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")  # of `nano_resnet`
SMOLVLM = Source("HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "4cde9d208e19519c36917aa170fffc7e381aa0ad")

# The backbone of `paper`: its projector and language model, its tokenizer, and the towers that it was trained with.
PRISMATIC = Source(
    "Stanford-ILIAD/prism-qwen25-extra-dinosiglip-224px-0_5b", "5cfd2cc6da00c06e0be7abf35d43ec792d8e9498"
)
QWEN = Source("Qwen/Qwen2.5-0.5B", "060db6499f32faf8b98477b0a26969ef7d8b9987")
PRISMATIC_DINO = Source("timm/vit_large_patch14_reg4_dinov2.lvd142m", "f3c408e77602bb412aa65fb03dfa0d5f95cb3832")
# The tag `webli` is SigLIP 1; timm's default, `v2_webli`, is SigLIP 2. No commit of this repo has been confirmed.
PRISMATIC_SIGLIP = Source("timm/vit_so400m_patch14_siglip_224.webli", None)

VGGT = Source("facebook/VGGT-1B", "860abec7937da0a4c03c41d3c269c366e82abdf9")

# Datasets: LIBERO's meshes and textures, and the task files of the Swap suites.
LIBERO_ASSETS = Source("lerobot/libero-assets", "0b3ea86be5fe169d0fd036ae63d1070ec09e90f6")
LIBERO_PRO = Source("zhouxueyang/LIBERO-Pro", "c86fc3b8293185a6f373677018ff3e37f8391602")
