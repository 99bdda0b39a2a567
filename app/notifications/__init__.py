"""The content and rules of briefings and alerts. `app.services.notifications` sends them."""
