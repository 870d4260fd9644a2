package compat;

/** A name mapper for config files to name. Its interface changed package in Redisson 4. */
public final class PrefixMapper extends Prefix implements org.redisson.config.NameMapper {}
