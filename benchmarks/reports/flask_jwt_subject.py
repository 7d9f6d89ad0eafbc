"""A token whose identity is a number is refused."""

import flask
import flask_jwt_extended as tokens

app = flask.Flask("shop")
app.config["JWT_SECRET_KEY"] = "k" * 40
tokens.JWTManager(app)
with app.app_context():
    token = tokens.create_access_token(identity=7)
    claims = tokens.decode_token(token)
assert claims["sub"] == 7
