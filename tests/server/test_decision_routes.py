from tests import tiny
from tests.decisions.making import marked
from tests.server.test_routes import post


def test_several_labels_with_a_target(serve):
    client, ((X, labels), (held, truth)) = serve(), (marked(150), marked(300, 1))
    assert (
        post(client, "/learn", vectors=X.tolist(), labels=labels, multi_label=True)["rows"] == 150
    )
    rows = {"vectors": held.tolist(), "labels": truth}
    assert "review" not in post(client, "/predict", vectors=rows["vectors"][:1])["predictions"][0]
    target = post(client, "/calibrate", precision=0.9, **rows)["target"]
    answers = post(client, "/predict", vectors=rows["vectors"])["predictions"]
    report = post(client, "/eval", errors=True, **rows)
    assert report["coverage"] == target["coverage"] == sum(not it["review"] for it in answers) / 300
    given = [[own["label"] for own in it["labels"]] for it in answers]
    assert len(report["errors"]) == sum(a != b for a, b in zip(given, truth, strict=True)) < 30
    first = client.get("/examples").json()["rows"][0]["id"]
    assert post(client, "/relabel", fixes={first: ["x", "y"]}) == {"relabelled": 1}
    assert client.get("/info").json()["target"] == target  # Its held-out rows are as they were.
    assert post(client, "/calibrate", precision=0.8)["target"]["rows"] == 300


def test_none_and_new_topics(serve):
    client, (X, y) = serve(), tiny.blobs("abc", 40)
    post(client, "/learn", vectors=X.tolist(), labels=y, none_label="c")
    assert not post(client, "/calibrate", precision=0.9)["target"]["stale"]
    assert client.get("/info").json()["aligned"]
    inbox = tiny.blobs("acx", 20, seed=1)[0].tolist()
    answers = post(client, "/predict", vectors=inbox[20:40])["predictions"]
    assert all(it["unknown"] and it["review"] and it["label"] != "c" for it in answers)
    (group,) = post(client, "/discover", vectors=inbox)["groups"]
    assert sorted(int(row["id"]) for row in group["rows"]) == list(range(41, 61))
