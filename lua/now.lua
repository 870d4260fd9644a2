-- The server's clock in Unix ms, read once for the whole call. Write it with '%.0f': '%d' has only
-- 32 bits on some servers.
local time = call('time')

return time[1] * 1000 + math.floor(time[2] / 1000)
