package jvmpods.probe;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.time.Instant;

/** Plays steps in order. steps.py says what each one does. */
final class Script {
  private final Session session;
  private JsonNode reply = MissingNode.getInstance();
  private boolean ended;

  Script(Session session) {
    this.session = session;
  }

  void runTask() throws Exception {
    Main.taskMicros = Main.nowMicros();
    JsonNode ti = session.opening.get("ti");
    String script =
        session.variable("script." + ti.get("dag_id").asText() + "." + ti.get("task_id").asText());
    if (script != null) {
      play(Session.JSON.readTree(script));
    }
    if (!ended) {
      end("success");
    }
  }

  void play(JsonNode steps) throws Exception {
    for (JsonNode step : steps) {
      perform(step);
    }
  }

  private void perform(JsonNode step) throws Exception {
    String key = step.path("key").asText();
    switch (step.get("op").asText()) {
      case "request":
        ObjectNode body = (ObjectNode) step.get("body");
        boolean xcom = body.path("type").asText().contains("XCom");
        reply = session.request(xcom ? session.addressed(body) : body);
        break;
      case "push_reply":
        session.push(key, replyAt(step));
        break;
      case "push_large":
        Traffic.pushLarge(session, step);
        break;
      case "push_reply_digest":
        session.push(key, Traffic.sha256(replyAt(step).asText()));
        break;
      case "loop":
        Traffic.loop(session, step);
        break;
      case "wait":
        Traffic.waitFor(session, step);
        break;
      case "time_large":
        Traffic.timeLarge(session, step);
        break;
      case "time_reads":
        Traffic.timeReads(session, step);
        break;
      case "log":
        session.log(step.get("level").asText(), text(step), (ObjectNode) step.get("extra"));
        break;
      case "jul":
        Output.logThroughJul(step);
        break;
      case "log_clock":
        Report.logClock(session);
        break;
      case "write":
        Output.write(session, step.get("to").asText(), text(step), step);
        break;
      case "write_bytes":
        Output.writeBytes(step);
        break;
      case "numbered_lines":
        Output.numberedLines(session, step);
        break;
      case "report":
        session.push(key, Report.value(session, step));
        break;
      case "check_in":
        CheckIn.perform(session, step);
        break;
      case "end":
        end(step.get("outcome").asText());
        break;
      default:
        Faults.perform(session, step);
    }
  }

  private JsonNode replyAt(JsonNode step) {
    return step.hasNonNull("field") ? reply.path(step.get("field").asText()) : reply;
  }

  private String text(JsonNode step) {
    return step.get("text").asText() + (step.hasNonNull("field") ? replyAt(step).asText() : "");
  }

  private void end(String outcome) throws IOException {
    boolean retriesLeft = session.opening.at("/ti_context/should_retry").asBoolean();
    ObjectNode body;
    if (outcome.equals("success")) {
      body = Session.message("SucceedTask");
      body.putArray("task_outlets");
      body.putArray("outlet_events");
    } else if (outcome.equals("retry") || (outcome.equals("failed") && retriesLeft)) {
      body = Session.message("RetryTask");
    } else {
      body = Session.message("TaskState").put("state", outcome);
    }
    session.request(body.put("end_date", Instant.now().toString()));
    ended = true;
  }
}
