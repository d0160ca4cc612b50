package jvmpods.parity;

import static java.lang.System.Logger.Level.DEBUG;
import static java.lang.System.Logger.Level.ERROR;
import static java.lang.System.Logger.Level.INFO;
import static java.lang.System.Logger.Level.WARNING;

import org.apache.airflow.sdk.Client;
import org.apache.airflow.sdk.Context;
import org.apache.airflow.sdk.Task;
import org.apache.logging.log4j.LogManager;
import org.slf4j.LoggerFactory;

/** Logs the name of each of four levels, at that level, through each of the SDK's four bridges. */
public final class Logging implements Task {
  @Override
  public void execute(Context context, Client client) {
    var jpl = System.getLogger("bridge.jpl");
    jpl.log(DEBUG, "debug");
    jpl.log(INFO, "info");
    jpl.log(WARNING, "warning");
    jpl.log(ERROR, "error");

    var slf4j = LoggerFactory.getLogger("bridge.slf4j");
    slf4j.debug("debug");
    slf4j.info("info");
    slf4j.warn("warning");
    slf4j.error("error");

    var log4j = LogManager.getLogger("bridge.log4j");
    log4j.debug("debug");
    log4j.info("info");
    log4j.warn("warning");
    log4j.error("error");

    // Only a logging.properties connects this one.
    var jul = java.util.logging.Logger.getLogger("bridge.jul");
    jul.fine("debug");
    jul.info("info");
    jul.warning("warning");
    jul.severe("error");

    System.out.println("to stdout");
    System.err.println("to stderr");
    // Also a round trip, during which the SDK sends the records that it still holds.
    client.setXCom("done");
  }
}
