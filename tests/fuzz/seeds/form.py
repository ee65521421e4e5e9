from support.vision import form


def seeds():
    file = ('name="f"; filename="a;b.png"', b"\x89PNG\r\n")
    for body, headers in (form(file), form(("name=top", b"3"), ("name=f; filename*=UTF-8''a", b""), file)):
        yield f"{headers['Content-Type']}\n".encode() + body
        yield b"multipart/form-data\n" + body
        yield b"multipart/form-data; charset=utf-8; boundary=b0undary\npreamble\r\n" + body
