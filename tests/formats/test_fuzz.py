from fuzz import fuzz


def test_each_decoder_answers_or_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr("fuzz.SLOWEST", float("inf"))
    _, *rows = fuzz(tmp_path, inputs=5000)
    assert len(rows) == 15
    assert all(0 < int(accepted.replace(",", "")) < int(inputs.replace(",", "")) for _, inputs, accepted, *_ in rows)
