function noticesPanel({ failure, notice, troubles = [] }) {
  return [failure && { text: failure, error: true }, notice, ...troubles].map(noticeOf);
}
