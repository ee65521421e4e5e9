"""Self-signed certificates for loopback, made by openssl."""

import subprocess


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


def make_pair(folder, name, days):
    chain, key = folder / f"{name}.crt", folder / f"{name}.key"
    openssl(
        *("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", days),
        *("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", chain, "-keyout", key),
    )
    return chain, key
