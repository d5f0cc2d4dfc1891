"""Each artefact goes up and comes back through the real client. The server is on loopback."""

import json
import pickle
import shutil

import datasets
import pytest
import torch
from huggingface_hub import ModelCard, constants
from transformers import AutoModelForMaskedLM, AutoTokenizer

import sobert
from sobert import InputError
from sobert.cli import main
from sobert.dump import Corpus, write_corpus
from sobert.records import read_records
from sobert.saved import saved_data, saved_folder


@pytest.fixture(scope="module")
def tokenizer(sample_dump):
    return sobert.train_tokenizer(sample_dump, vocab_size=400)


def test_a_tokenizer(tokenizer, uploaded, sample_dump, tmp_path):
    pickle.loads(pickle.dumps(tokenizer)).push_to_hub("bpe")
    _, card = uploaded("me/bpe")
    assert "bytes_a_token" in card
    assert "sample-dump" in card
    assert AutoTokenizer.from_pretrained("me/bpe").get_vocab() == tokenizer.get_vocab()
    assert write_corpus(sample_dump, tmp_path / "corpus", tokenizer="me/bpe").report["length_unit"] == "tokens"


def test_a_pretrained_model_leaves_its_checkpoints_and_the_users_files(pretrained, uploaded, tmp_path):
    folder = shutil.copytree(pretrained, tmp_path / "run")
    (folder / "my_config.json").write_text('{"password": "hunter2"}')
    assert list(folder.glob("checkpoint-*"))
    sobert.push_to_hub(folder, "me/base")
    files, card = uploaded("me/base")
    assert "my_config.json" not in files
    assert f"{pretrained.metrics['eval_loss']:.4g}" in card
    assert ModelCard(card).data.pipeline_tag == "fill-mask"
    ours, theirs = (AutoModelForMaskedLM.from_pretrained(name).state_dict() for name in (pretrained, "me/base"))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_corpus_and_a_model_continued_on_it(pretrained, sample_dump, uploaded, hub, tmp_path):
    first = pretrained.push_to_hub("me/base")
    corpus = write_corpus(sample_dump)
    corpus.push_to_hub("me/corpus")
    uploaded("me/corpus")
    assert Corpus.open("me/corpus").report == corpus.report
    assert datasets.load_dataset("me/corpus").num_rows == corpus.report["splits"]

    command = f"pretrain me/corpus --from me/base@{first.oid} --max-steps 1 --tokens-per-step 256 --push-to-hub me/more"
    assert main([*command.split(), "--out", str(tmp_path / "more")]) == 0
    assert ModelCard(uploaded("me/more")[1]).data.base_model == "me/base"


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl.gz", "rows.parquet", None])
def test_a_mined_set(name, sample_dump, uploaded, tmp_path):
    mined = sobert.mine("obsoletion", sample_dump)
    if name:
        assert (
            main(["mine", "obsoletion", str(sample_dump), "--out", str(tmp_path / name), "--push-to-hub=me/rows"]) == 0
        )
    else:
        mined.push_to_hub("me/rows")
    uploaded("me/rows")
    assert [row["id"] for row in read_records(saved_data("me/rows"))] == list(mined["id"])


def test_no_posters_name_is_uploaded(uploaded, tmp_path):
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump" / "Comments.xml").write_text(
        '<comments><row Id="1" PostId="2" Text="@Zebedee: use `@property`" UserDisplayName="Ermintrude" /></comments>'
    )
    sobert.load_dump(tmp_path / "dump", "comments").push_to_hub("me/comments")
    uploaded("me/comments")
    (row,) = datasets.load_dataset("me/comments", split="train")
    assert row["text"] == "@user: use `@property`"
    assert "Ermintrude" not in row.values()


def test_revisions_tokens_and_offline_mode(pretrained, hub, monkeypatch):
    def base_at(name, **options):
        return json.loads((saved_folder(name, "pretraining.json", **options) / "pretraining.json").read_bytes()).get(
            "base_model"
        )

    first = pretrained.push_to_hub("me/base", base_model="me/first")
    pretrained.push_to_hub("me/base", base_model="me/second")
    pretrained.push_to_hub("me/base@trial", base_model="me/third")
    pretrained.push_to_hub("me/base", base_model="me/proposed", create_pr=True)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="hf auth login"):
        base_at("me/base")
    assert base_at("me/base", token=hub.token) == "me/second"
    assert base_at("me/base", token=hub.token, revision=first.oid) == "me/first"
    assert base_at("me/base@trial", token=hub.token) == "me/third"
    assert base_at("me/base@refs/pr/1", token=hub.token) == "me/proposed"
    with pytest.raises(InputError, match="no revision v9"):
        base_at("me/base@v9", token=hub.token)

    hub.repos.clear()
    assert base_at("me/base", local_files_only=True) == "me/second"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert base_at("me/base", revision="trial") == "me/third"
    with pytest.raises(InputError, match="go online once"):
        base_at("me/other")
    with pytest.raises(InputError, match="offline mode"):
        pretrained.push_to_hub("me/base", token=hub.token)


def test_a_second_upload_drops_stale_weights_and_keeps_what_a_person_wrote(pretrained, tokenizer, hub):
    pretrained.push_to_hub("me/base", private=False)
    files = hub.repo("me/base").files()
    files["adapter_config.json"], files["notes.txt"] = b"{}", b"mine"
    files["README.md"] = files["README.md"].replace(b"---\n", b"---\nlanguage: en\n", 1) + b"\nCite me.\n"
    pretrained.push_to_hub("me/base")
    tokenizer.push_to_hub("me/base")
    files = hub.repo("me/base").files()
    assert not hub.repo("me/base").private
    assert {"notes.txt", "model.safetensors"} <= files.keys()
    assert "adapter_config.json" not in files
    card = ModelCard(files["README.md"].decode())
    assert (card.data.language, card.data.pipeline_tag) == ("en", "fill-mask")
    assert card.text.count("Cite me.") == card.text.count("## Credit") == 1


@pytest.mark.parametrize(
    ("token", "repo", "cause"),
    [
        ("", "me/a", "needs a token"),
        ("hf_wrong", "me/a", "refused"),
        (None, "me/a", "cannot write"),
        ("", "a/b/c", "OWNER"),
    ],
)
def test_a_push_that_must_fail_does_so_before_the_work(
    token, repo, cause, hub, sample_dump, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("HF_TOKEN", hub.read_token if token is None else token)
    assert main(["corpus", str(sample_dump), "--out", str(tmp_path / "corpus"), "--push-to-hub", repo]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not hub.repos
    assert not list(tmp_path.iterdir())


def test_a_failed_upload_keeps_the_result_and_says_how_to_go_on(hub, sample_dump, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hub.refuses_commits = True
    assert main(["corpus", str(sample_dump), "--out", "corpus", "--push-to-hub", "me/corpus", "--public"]) == 1
    line = capsys.readouterr().err.splitlines()[-1]
    assert "storage limit reached" in line
    hub.refuses_commits = False
    assert main(line.split("`")[1].split()[1:]) == 0
    assert "corpus.json" in hub.repo("me/corpus").files()
    assert not hub.repo("me/corpus").private


def test_an_unfinished_run_or_a_strangers_folder_is_refused(pretrained, hub, tmp_path):
    with pytest.raises(InputError, match="holds no model"):
        sobert.push_to_hub(tmp_path, "me/a")
    manifest = json.loads((pretrained.path / "pretraining.json").read_bytes())
    (tmp_path / "pretraining.json").write_text(json.dumps(manifest | {"metrics": None}))
    with pytest.raises(InputError, match="not finished"):
        sobert.push_to_hub(tmp_path, "me/a")
    assert not hub.repos


def test_a_model_in_memory_starts_private_too(pretrained, uploaded):
    AutoModelForMaskedLM.from_pretrained(pretrained).push_to_hub("me/bare", tags=["mine"])
    assert "mine" in ModelCard(uploaded("me/bare")[1]).data.tags
