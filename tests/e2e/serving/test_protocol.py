"""The Open Inference Protocol, as the real clients speak it."""

import json
import ssl
import subprocess

import numpy as np
import pytest
from harness import EXPORTS, ROOT, assert_close, assert_error, run_onnxruntime, scores
from jobs import click_columns, click_job
from served import PROTOCOLS, Served, as_json, output_of, triton_inputs, write_model, write_scaler
from tritonclient.utils import InferenceServerException

X = np.float32([[1, 2], [3, -4.5], [0, 7]])


def raw_clicks(rows=20):
    columns = click_columns(470)
    arrays = {name: np.array(columns[name][:rows]) for name in ("age", "price", "city")}
    return arrays | {"user": np.array(columns["user"][:rows], object)}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tritonclient_finds_its_way_around(shoal, protocol):
    as_dict = {"as_json": True} if protocol == "grpc" else {}
    with Served(shoal, write_scaler(shoal.folder / "a b.onnx", 2)) as served:
        client = served.client(protocol)
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("a b") and client.is_model_ready("a b", "1")
        assert not client.is_model_ready("a b", "2") and not client.is_model_ready("other")
        assert "binary_tensor_data" in client.get_server_metadata(**as_dict)["extensions"]
        metadata = client.get_model_metadata("a b", **as_dict)
        assert (metadata["versions"], metadata["platform"]) == (["1"], "onnx_onnxv1")
        (entry,) = metadata["inputs"]
        assert (entry["name"], entry["datatype"], *map(int, entry["shape"])) == ("x", "FP32", -1, 2)
        config = client.get_model_config("a b", **as_dict)
        assert config.get("config", config)["output"][0]["data_type"] == "TYPE_FP32"

        result = client.infer("a b", triton_inputs(protocol, x=X), request_id='say "hi"')
        assert_close(result.as_numpy("y"), X * 2, 0)
        response = result.get_response(**as_dict)
        assert (response["id"], response["model_version"]) == ('say "hi"', "1")
        (usage,) = client.get_inference_statistics(**as_dict)["model_stats"]
        assert (int(usage["inference_count"]), int(usage["execution_count"])) == (3, 1)
        index = client.get_model_repository_index(**as_dict)
        assert (index["models"] if as_dict else index) == [
            {"name": "a b", "version": "1", "state": "READY"}
        ]
        assert 'shoal_rows_total{model="a b"} 3' in served.call("/metrics")[1]
        with pytest.raises(InferenceServerException, match="no model 'other'"):
            client.infer("other", triton_inputs(protocol, x=X))
        with pytest.raises(InferenceServerException, match="--allow-load"):
            client.unload_model("a b")


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_compressed_bodies(shoal, coding):
    x = np.tile(X, (3000, 1))
    with Served(shoal, write_scaler(shoal.folder / "model.onnx", 2)) as served:
        both = {f"{way}_compression_algorithm": coding for way in ("request", "response")}
        over_http = served.client("http").infer("model", triton_inputs("http", x=x), **both)
        over_grpc = served.client("grpc").infer(
            "model", triton_inputs("grpc", x=x), compression_algorithm=coding
        )
        for result in (over_http, over_grpc):
            assert_close(result.as_numpy("y"), x * 2, 0)


@pytest.mark.parametrize("rows", [1, 200_000])
def test_plain_curl(shoal, rows):
    """Past 1 MiB it waits for "100 Continue", here for longer than the test does."""
    x = np.ones((rows, 2), "f4")
    (shoal.folder / "body.json").write_text("\ufeff" + json.dumps(as_json(x=x), indent=1))
    with Served(shoal, write_scaler(shoal.folder / "model.onnx", 2)) as served:
        url = f"http://{served.addresses['http']}/v2/models/model/infer"
        command = ["curl", "-sf", "--noproxy", "*", "--expect100-timeout", "99", "-d", "@body.json"]
        text = subprocess.check_output([*command, url], cwd=shoal.folder, timeout=30)
    assert_close(output_of(json.loads(text)), x * 2, 0)


def test_every_datatype_keeps_its_bits(shoal):
    arrays = {
        "int64": np.int64([2**63 - 1, -(2**63), 2**53 + 1]),
        "uint64": np.uint64([2**64 - 1, 0, 1]),
        "int8": np.int8([-128, 127, 0]),
        "uint16": np.uint16([65535, 0, 1]),
        "bool": np.array([True, False, True]),
        "float16": np.float16([0.1, -2, 65504]),
        "double": np.float64([0.1, 1e-300, -3]),
    }
    inputs, outputs = (", ".join(f"{it}[N] {side}_{it}" for it in arrays) for side in "xy")
    nodes = " ".join(f"y_{it} = Identity (x_{it})" for it in arrays)
    write_model(shoal.folder / "model.onnx", f"g ({inputs}) => ({outputs}) {{ {nodes} }}")
    given = {f"x_{name}": array for name, array in arrays.items()}
    with Served(shoal, "model.onnx") as served:
        reply = served.infer(**given)
        assert [it["data"] for it in reply["outputs"]][:5] == [
            it.tolist() for it in list(arrays.values())[:5]
        ]
        for protocol in PROTOCOLS:
            result = served.client(protocol).infer("model", triton_inputs(protocol, **given))
            for name, array in arrays.items():
                np.testing.assert_array_equal(result.as_numpy(f"y_{name}"), array, strict=True)


@pytest.mark.parametrize("source", ["", "model.onnx"])
def test_raw_columns_and_ready_tensors_score_as_predict_does(shoal, click_run, source):
    data = click_run.parent / "clicks.csv"
    expected = scores(shoal.predict(click_run, data), "logit")[:20]
    ready = {name: array[:20] for name, array in shoal.features(click_run, data).items()}
    with Served(shoal, click_run / source, "--name=clicks") as served:
        for arrays in (raw_clicks(), ready, raw_clicks() | {"dense": ready["dense"]}):
            assert_close(output_of(served.infer("clicks", **arrays)).ravel(), expected, 1e-6)
            for protocol in PROTOCOLS:
                result = served.client(protocol).infer("clicks", triton_inputs(protocol, **arrays))
                assert_close(result.as_numpy("logit").ravel(), expected, 1e-6)
        assert len(served.children("server")) == (0 if source else 1)


def test_integers_may_have_a_point_and_ids_may_lack_quotes(shoal, click_run):
    plain = as_json(age=[31], price=[1.5], user=[str(2**62 + 1)], city=["7"])
    age, price, user, city = plain["inputs"]
    changes = [age | {"data": [31.0], "shape": [1.0]}, user | {"data": [2**62 + 1]}]
    typed = {"inputs": [*changes, price, city | {"data": [7]}]}
    with Served(shoal, click_run / "model.onnx", "--name=clicks") as served:
        replies = [served.call("/v2/models/clicks/infer", body)[1] for body in (plain, typed)]
    assert_close(*map(output_of, replies), 0)


def test_the_same_id_in_two_columns_keeps_two_meanings(shoal):
    """And two ids that differ only past a double's digits."""
    near, far = 2**62 + 1, 2**62 + 2
    user, city = np.int64([near, far] * 100), np.int64([far, near] * 100)
    columns = {"age": [1, 1, 2, 2] * 50, "price": [1] * 200, "user": user, "city": city}
    run = shoal.train(click_job(shoal.folder, columns | {"clicked": [1, 0] * 100}))
    shoal("export", run, "--repository", "models/clicks")
    with Served(shoal, "models") as served:
        reply = served.infer("clicks", age=[1, 1], price=[1, 1], user=user[:2], city=city[:2])
    first, second = output_of(reply).ravel()
    assert first > 1 and second < -1


def test_a_name_that_could_be_raw_or_ready_is_not_guessed(shoal):
    x = np.float32(np.random.default_rng(0).normal(5, 2, (40, 2)))
    np.savez(shoal.folder / "data.npz", x=x, label=x[:, 0])
    data = {"train": "data.npz", "label": "label", "inputs": {"x": {"transform": "standardize"}}}
    train = {"loss": "mse", "optimizer": {"name": "sgd", "lr": 0.1}}
    run = shoal.train({"model": {"path": EXPORTS / "linear.onnx"}, "data": data, "train": train})
    (expected,) = shoal.predict(run, "data.npz").values()
    with Served(shoal, run) as served:
        status, reply = served.call("/v2/models/run/infer", as_json(x=x))
        assert status == 400 and '"raw"' in reply["error"]
        for is_raw, array in [(True, x), (False, shoal.features(run, "data.npz")["x"])]:
            body = as_json(x=array) | {"parameters": {"raw": is_raw}}
            found = output_of(served.call("/v2/models/run/infer", body)[1])
            assert_close(found.ravel(), np.float32(expected), 1e-6)


def test_an_output_needs_only_its_own_inputs(shoal):
    model = EXPORTS / "two_heads.onnx"
    with Served(shoal, model, "--name=model") as served:
        inputs = served.call("/v2/models/model")[1]["inputs"]
        arrays = {it["name"]: np.ones((3, *it["shape"][1:]), "f4") for it in inputs}
        body = as_json(a=arrays["a"]) | {"outputs": [{"name": "score"}]}
        status, reply = served.call("/v2/models/model/infer", body)
        assert status == 200, reply
    assert_close(output_of(reply), run_onnxruntime(model, arrays)["score"], 1e-6)


def test_tls_and_a_token(shoal):
    openssl = [ROOT / ".deps" / "bin" / "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [*openssl, *names, "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=shoal.folder, check=True, capture_output=True)
    (shoal.folder / "token").write_bytes(b"s3cret\r\n")
    certificate = str(shoal.folder / "cert.pem")
    flags = ["--tls-cert=cert.pem", "--tls-key=key.pem", "--token-file=token"]
    trust = ssl.create_default_context(cafile=certificate)
    with Served(shoal, write_scaler(shoal.folder / "m.onnx", 2), *flags, tls=trust) as served:
        assert served.call("/v2/models/m")[0] == served.call("/metrics")[0] == 401
        assert served.call("/v2/models/m", None, {"Authorization": "Bearer s3cre"})[0] == 401
        assert served.call("/v2/models/m", None, {"Authorization": "Bearer s3cret"})[0] == 200
        client = served.client("grpc", ssl=True, root_certificates=certificate)
        assert client.is_server_ready()
        with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
            client.infer("m", triton_inputs("grpc", x=X))
        result = client.infer(
            "m", triton_inputs("grpc", x=X), headers={"authorization": "Bearer s3cret"}
        )
        assert_close(result.as_numpy("y"), X * 2, 0)


def test_what_stops_it_from_starting_is_named(shoal):
    model = write_scaler(shoal.folder / "model.onnx", 2)
    free = ["--http-port=0", "--grpc-port=0"]
    (shoal.folder / "cut.onnx").write_bytes(model.read_bytes()[:-9])
    assert_error(shoal.attempt("serve", "cut.onnx", *free), "cut.onnx")
    assert_error(shoal.attempt("serve", "absent", *free), "absent")
    assert_error(shoal.attempt("serve", model, *free, "--device=ascend"), "ascend")
    bad_keys = [f"--tls-cert={model}", f"--tls-key={model}"]
    assert_error(shoal.attempt("serve", model, *free, *bad_keys), "TLS")
    with Served(shoal, model) as served:
        for protocol, other in (("http", "grpc"), ("grpc", "http")):
            host, port = served.addresses[protocol].split(":")
            result = shoal.attempt("serve", model, f"--{protocol}-port={port}", f"--{other}-port=0")
            assert_error(result, host, port, "in use", code=1)
        assert host == "127.0.0.1"
