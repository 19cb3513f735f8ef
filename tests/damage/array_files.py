"""A damaged .npz file is restored into variables, and given as feeds."""

import io
import warnings
import zipfile

import numpy as np

import workbench as wb
from tests.damage import mutations
from tests.damage.matrix_files import damage_npy_header
from workbench.cli.profile import read_feeds

STAGES = {"restore", "feed"}


def attempt(trial):
    rng, content = trial.rng, io.BytesIO()
    np.save(member := io.BytesIO(), np.eye(2, dtype=rng.choice(["float32", ">f8", "int8"])))
    array, inside = member.getvalue(), rng.random() < 0.5
    method = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    with zipfile.ZipFile(content, "w") as archive:
        damage = rng.choice([damage_npy_header, mutations.damage_bytes])
        archive.writestr(zipfile.ZipInfo("w.npy"), damage(rng, array) if inside else array, method)
    whole = content.getvalue()
    path = trial.write("values.npz", whole if inside else mutations.damage_bytes(rng, whole))
    with wb.Graph() as graph:
        wb.variable(np.ones((2, 2), "float32"), name="w")
    with wb.Session(graph, gpus=0) as session, trial.stage("restore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has no value for")
        session.restore_variables(path)
    with trial.stage("feed"):
        read_feeds([str(path)])
