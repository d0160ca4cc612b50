"""The names of the images that every kind of cluster has."""

OPERATOR = "jvmpods:test"
JAVA = {8: "eclipse-temurin:8-jre", 17: "eclipse-temurin:17-jre", 21: "eclipse-temurin:21-jre"}
SHELL_LESS_JAVA = "jvmpods-shell-less-java:test"
