package compat;

/** What {@code PrefixMapper} does: it puts {@code app:} before every name. */
public abstract class Prefix {
    private static final String PREFIX = "app:";

    public String map(String name) {
        return PREFIX + name;
    }

    public String unmap(String name) {
        return name.substring(PREFIX.length());
    }
}
