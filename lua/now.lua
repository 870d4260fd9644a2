-- The server's clock in Unix ms, read once for the whole call.
local time = call('time')

return time[1] * 1000 + math.floor(time[2] / 1000)
