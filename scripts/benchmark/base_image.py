"""A base image that needs no registry: this machine's shells and C library, as an OCI layout."""

import hashlib
import io
import json
import re
import tarfile
from pathlib import Path
from typing import Any

from process import Command

TAG = "base"
SHELLS = ("/bin/sh", "/bin/bash")
GLIBC_PARTS = ("libm.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1")
MEDIA = "application/vnd.oci.image"


def write_base_image(folder: Path) -> None:
    layer = _add_blob(folder, f"{MEDIA}.layer.v1.tar", _root_files())
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        "history": [{"created_by": "gpuenv's benchmark"}],
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{MEDIA}.manifest.v1+json",
        "config": _add_blob(folder, f"{MEDIA}.config.v1+json", json.dumps(config).encode()),
        "layers": [layer],
    }
    entry = _add_blob(folder, f"{MEDIA}.manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {"org.opencontainers.image.ref.name": TAG}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))


def _root_files() -> bytes:
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", Command(["ldd", *SHELLS]).output())}
    libc = next(path for path in libraries if path.name == "libc.so.6")
    files = {*map(Path, SHELLS), *libraries, *map(libc.with_name, GLIBC_PARTS)}
    folders = {parent for file in files for parent in file.parents[:-1]}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        for path in sorted(files | folders):
            archive.add(path, recursive=False)
    return content.getvalue()


def _add_blob(folder: Path, media_type: str, content: bytes) -> dict[str, Any]:
    digest = hashlib.sha256(content).hexdigest()
    blobs = folder / "blobs" / "sha256"
    blobs.mkdir(parents=True, exist_ok=True)
    (blobs / digest).write_bytes(content)
    return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}
