// Adds the reader's own time to each UTC time, and keeps countdowns running.
(() => {
  const local = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

  function remaining(seconds) {
    const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
    if (days) return `${days}\u00a0d\u00a0${hours}\u00a0h`;
    return hours ? `${hours}\u00a0h\u00a0${minutes}\u00a0min` : `${minutes}\u00a0min\u00a0${Math.floor(seconds % 60)}\u00a0s`;
  }

  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    time.title = local.format(moment);
    if (!("countdown" in time.dataset) || moment < Date.now()) continue;
    const note = Object.assign(document.createElement("span"), { className: "muted" });
    time.after(note);
    const ownZone = moment.getTimezoneOffset() ? `${time.title}, ` : "";
    const tick = () => {
      const seconds = (moment - Date.now()) / 1000;
      note.textContent = seconds > 0 ? ` (${ownZone}in\u00a0${remaining(seconds)})` : " (passed)";
    };
    tick();
    setInterval(tick, 1000);
  }
})();
