package jvmpods.probe;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.Random;

/** Steps that put load on the comm socket. */
final class Traffic {
  static void pushLarge(Session session, JsonNode step) throws Exception {
    String value = noise(step);
    String key = step.get("key").asText();
    session.push(key, value);
    session.push(key + "_sha256", sha256(value));
  }

  static void timeLarge(Session session, JsonNode step) throws Exception {
    String value = noise(step);
    long start = System.nanoTime();
    session.push("large", value);
    long pushed = System.nanoTime();
    JsonNode reply = session.request(session.addressed(Session.message("GetXCom").put("key", "large")));
    long pulled = System.nanoTime();
    if (!value.equals(reply.path("value").textValue())) {
      throw new IllegalStateException("the XCom came back changed");
    }
    session.push(step.get("key").asText(), new long[] {(pushed - start) / 1000, (pulled - pushed) / 1000});
  }

  /** Random, so that a chunk that is swapped with another shows. */
  private static String noise(JsonNode step) {
    byte[] noise = new byte[step.get("bytes").asInt() / 4 * 3];
    new Random(0).nextBytes(noise);
    return Base64.getEncoder().encodeToString(noise);
  }

  static void waitFor(Session session, JsonNode step) throws Exception {
    while (session.variable(step.get("variable").asText()) == null) {
      Thread.sleep(50);
    }
  }

  static String sha256(String value) throws Exception {
    byte[] digest = MessageDigest.getInstance("SHA-256").digest(value.getBytes(StandardCharsets.UTF_8));
    return String.format("%064x", new BigInteger(1, digest));
  }

  static void loop(Session session, JsonNode step) throws Exception {
    int count = 0;
    do {
      for (JsonNode to : step.get("to")) {
        Output.line(session, to.asText(), step.get("prefix").asText() + count);
      }
      count++;
      Thread.sleep(step.get("pause_millis").asLong());
    } while (!step.get("value").asText().equals(session.variable(step.get("variable").asText())));
    session.push(step.get("key").asText(), count);
  }

  static void timeReads(Session session, JsonNode step) throws Exception {
    long[] micros = new long[step.get("count").asInt()];
    for (int i = 0; i < micros.length; i++) {
      long start = System.nanoTime();
      session.variable(step.get("variable").asText());
      micros[i] = (System.nanoTime() - start) / 1000;
    }
    session.push(step.get("key").asText(), micros);
  }
}
