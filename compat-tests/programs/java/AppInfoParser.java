package org.apache.kafka.common.utils;

/** The file connectors, which pom.xml pins a release behind, read their version from where this class was before Kafka 4.4. */
public final class AppInfoParser {
    public static String getVersion() {
        return org.apache.kafka.common.utils.internals.AppInfoParser.getVersion();
    }
}
