package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.time.Duration;

/** Reads from web servers. */
final class HttpStore implements Store {
  private final Duration timeout;

  HttpStore(Duration timeout) {
    this.timeout = timeout;
  }

  /** Not by HEAD, for which a signed URL is not valid. */
  @Override
  public Blob stat(String name) throws IOException {
    Body body = open(name, 0, 1);
    body.content().close();
    return body.blob();
  }

  @Override
  public Body open(String name, long from, long to) throws IOException {
    HttpCall.Request request = new HttpCall.Request("GET", _ -> HttpCall.range(from, to), timeout);
    HttpCall call = HttpCall.send(request, HttpCall.addressOf(name));
    if (call.hasContent()) {
      return call.body(name);
    }
    call.discard();
    if (call.status == 416 && from == 0) {
      return new Body(new Blob(name, 0, "empty"), 0, InputStream.nullInputStream());
    }
    String why = "the server answers " + call.status;
    if (call.status == 404 || call.status == 410) {
      throw new NoSuchFileException(Blob.shown(name), null, why);
    }
    if (call.isTransient()) {
      throw Throttled.orTransient(why, call::header);
    }
    throw new BatchbusException(
        "the server of %s answers %d. Check the URL, and that it needs no login"
            .formatted(Printable.of(Blob.shown(name)), call.status));
  }

  @Override
  public ListingPage list(String prefix, String token) {
    throw new BatchbusException(
        "a web server cannot be listed. Name the files, as in shard-{000..099}.tar, or a manifest of them");
  }
}
