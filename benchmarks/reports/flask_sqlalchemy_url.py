"""An SQLite database with a relative path cannot be opened."""

import flask
import flask_sqlalchemy

app = flask.Flask(__name__)
app.config.update(SQLALCHEMY_DATABASE_URI="sqlite:///shop.db", SQLALCHEMY_TRACK_MODIFICATIONS=False)
database = flask_sqlalchemy.SQLAlchemy(app)
with app.app_context():
    assert database.engine.name == "sqlite"
