def test_operators_change_kept_values_and_viewers_read_them(api, bench):
    bench.plan("variables: {a: {type: number, keep: latest}, b: {keep: latest}}\nsteps: [{name: s, shell: 'true'}]")
    operator, viewer = api.http("operator"), api.http("viewer")
    assert viewer.post("/api/variables/set", json={"name": "a", "value": 1}).status_code == 403
    assert operator.post("/api/variables/set", json={"name": "a", "value": 7}).json()["value"] == "7"
    assert operator.post("/api/variables/move", json={"old": "a", "new": "p:b"}).status_code == 200
    assert [each["value"] for each in viewer.get("/api/variables").json()] == [None, "7"]
    assert operator.post("/api/variables/reset", json={"name": "b"}).json()["stored_at"] is None
    trail = api.http("admin").get("/api/audit", params={"actor": "operator"}).json()["entries"]
    assert [each["action"] for each in trail] == ["variables reset", "variables move", "variables set"]
