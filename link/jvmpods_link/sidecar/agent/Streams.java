package dev.jvmpods;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;

/** These classes also run on Java 8, which has no InputStream.readAllBytes. */
final class Streams {
  private Streams() {}

  static byte[] readAll(InputStream stream) throws IOException {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    byte[] block = new byte[8192];
    for (int size = stream.read(block); size >= 0; size = stream.read(block)) {
      all.write(block, 0, size);
    }
    return all.toByteArray();
  }
}
