import runpy
import shutil

import pytest
from huggingface_hub import list_repo_files, snapshot_download, upload_file
from transformers import AutoModelForCausalLM, GPT2Config

import sobert
from sobert.dosa import Aligner, Docs, DOSAModel
from sobert.model.loading import load_tokenizer, save_model

QUESTION = "How hot should the water be for green tea?"


@pytest.fixture
def site(repository, tmp_path):
    return shutil.copytree(repository / "tests" / "dosa" / "site", tmp_path / "site")


def test_an_aligner(site, pretrained, uploaded):
    aligner = Aligner.from_docs(site, base_url="https://kettle.example/", encoder=pretrained.path)
    first = aligner.push_to_hub("me/aligner")
    uploaded("me/aligner")
    Aligner.from_docs(site, "bm25").push_to_hub("me/aligner")
    assert not [name for name in uploaded("me/aligner")[0] if name.endswith(".safetensors")]
    assert Aligner.from_pretrained("me/aligner", revision=first.oid).align(QUESTION) == aligner.align(QUESTION)


def test_a_downloaded_aligner_goes_up_whole_and_spares_other_folders(site, pretrained, hub, tmp_path):
    aligner = Aligner.from_docs(site, base_url="https://kettle.example/", encoder=pretrained.path)
    aligner.push_to_hub("me/aligner")
    upload_file(path_or_fileobj=b"theirs", path_in_repo="trials/model.safetensors", repo_id="me/aligner")
    files = list_repo_files("me/aligner")
    sobert.push_to_hub(snapshot_download("me/aligner", local_dir=tmp_path / "copy"), "me/aligner")
    assert sorted(list_repo_files("me/aligner")) == sorted(files)


def test_a_login_or_a_path_in_the_base_url_is_not_saved(site, tmp_path):
    for base_url in "https://bob:secret@kettle.example/", (tmp_path / "secret").as_uri():
        Docs.load(site, base_url=base_url).save_pretrained(tmp_path / "docs")
        assert "secret" not in (tmp_path / "docs" / "docs.json").read_text("utf-8")
    with pytest.raises(sobert.InputError, match="is not a URL"):
        Docs.load(site, base_url="http://[x")


def test_an_aligner_of_format_1_opens(site, pretrained, tmp_path):
    aligner = Aligner.from_docs(site, encoder=pretrained.path)
    aligner.save_pretrained(tmp_path / "old")
    manifest = '{"format": "sobert-aligner", "version": 1, "task": "alignment", "method": "hybrid"}'
    (tmp_path / "old" / "sobert.json").write_text(manifest)
    assert Aligner.from_pretrained(tmp_path / "old").align(QUESTION)["links"] == aligner.align(QUESTION)["links"]


def test_a_dosa_model(site, pretrained, uploaded, tmp_path):
    tokenizer = load_tokenizer(pretrained.path)
    tokenizer.eos_token = tokenizer.sep_token
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, **ends)
    save_model(AutoModelForCausalLM.from_config(config), tokenizer, tmp_path / "gpt")
    model = DOSAModel.from_docs(Docs.load(site), tmp_path / "gpt")
    model.push_to_hub("me/dosa")
    uploaded("me/dosa")
    assert DOSAModel.from_pretrained("me/dosa").rank(QUESTION) == model.rank(QUESTION)


@pytest.mark.slow
def test_the_script_publishes_a_set_and_goes_on_after_a_failure(
    site, pretrained, repository, hub, uploaded, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pretrained, "sentence-transformers/all-MiniLM-L6-v2")  # a path wins over the default encoder's id
    publish = runpy.run_path(str(repository / "scripts" / "publish.py"))["main"]
    files = {"ner": "ner.conll", "quality": "quality.csv", "closed": "closed.csv", "obsoletion": "obsoletion.csv"}
    command = [
        "team",
        "--flask-docs=none",
        f"--python-docs={site}",
        f"--python-links={repository}/tests/dosa/linked.jsonl",
    ]
    command += [f"--{task}={repository / 'examples' / name}" for task, name in files.items()]
    command += ["--preset", "quick", "--max-steps", "1"]
    hub.refuses_commits = True
    assert publish(command) == 1
    trained = (tmp_path / "runs/publish/ner/model.safetensors").stat().st_mtime_ns
    hub.refuses_commits = False
    assert publish(command) == 0
    assert (tmp_path / "runs/publish/ner/model.safetensors").stat().st_mtime_ns == trained
    for name in (*files, "aligner-python"):
        uploaded(f"team/sobert-{name}")
    assert len(hub.repos) == 5
